"""The Processing tools. Each declares its parameters, then reads, computes and writes."""
