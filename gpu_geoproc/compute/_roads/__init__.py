"""The road graph, which traffic and the tools that measure along roads share."""
