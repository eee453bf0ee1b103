"""Real SDKs, and loopback stand-ins for the services that they call."""
