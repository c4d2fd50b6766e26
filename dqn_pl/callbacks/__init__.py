"""What happens between steps: annealing, logging, evaluating, diagnosing and saving."""
