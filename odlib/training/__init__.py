"""The stages that turn a table into a model."""
