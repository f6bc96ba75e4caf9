"""Independent answers, test data and drivers that several test files share."""
