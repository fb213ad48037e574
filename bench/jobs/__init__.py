"""Programs as their users write them: none but `neighbours` mentions einloom.

Each of those prints the seconds that its main work took, and a number that shows its answer.
"""
