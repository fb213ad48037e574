"""Programs as their users write them: none mentions einloom.

Each prints the seconds that its main work took, and a number that shows its answer.
"""
