"""The skyline round each observer."""
