"""What happens between steps: annealing, logging, evaluating, saving and showing progress."""
