"""What every build runs on: the graph of steps, the store, workers, progress and errors."""
