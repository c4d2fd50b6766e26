"""Keeps the records of real runs, and draws the docs' tables from them."""
