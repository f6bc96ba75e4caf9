"""Fast paths that read and write plain files column by column."""
