"""Zones of theoretical visibility: what each cell sees of tall structures."""
