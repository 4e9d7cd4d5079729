"""Support vector machines with the HSM kernel."""
