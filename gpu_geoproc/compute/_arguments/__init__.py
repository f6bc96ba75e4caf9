"""The checks and conversions that every public function gives its arguments."""
