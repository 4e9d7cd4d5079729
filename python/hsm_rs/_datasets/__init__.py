"""The parts of the readers of data sets and features, for `hsm_rs.io.datasets`."""
