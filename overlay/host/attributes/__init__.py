"""Where a host's attributes come from: sensors, exporters, settings and users."""
