"""The samples and targets that IDW, kriging and the heat map share."""
