"""Archives, and the notation and migrations of saved files, for `hsm_rs.io.model_file`."""
