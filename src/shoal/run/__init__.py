"""The pipeline from data to a tested model, the run folder, and the saved model."""
