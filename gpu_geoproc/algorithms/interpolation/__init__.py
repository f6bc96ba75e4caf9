"""The tools that make surfaces and estimates from samples: IDW, kriging and the heat map."""
