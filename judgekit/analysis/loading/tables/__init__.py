"""From a table as another tool or a person wrote it to one with our columns."""
