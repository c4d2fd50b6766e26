"""What happens between steps: annealing, logging, evaluating, diagnosing, saving and showing progress."""
