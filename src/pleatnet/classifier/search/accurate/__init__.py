"""The search for the score that generalises best, by knowledge distillation.

A teacher, blended from cross-validated models, labels the table's points and many synthetic ones.
The front is the smallest student net that learns those labels.
"""
