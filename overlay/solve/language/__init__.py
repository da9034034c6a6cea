"""The ConfSolve language: from text to a checked model, and the plain evaluator."""
