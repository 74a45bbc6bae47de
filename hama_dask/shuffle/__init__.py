"""The one way to route entries to blocks or parts."""
