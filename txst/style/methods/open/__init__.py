"""The default method. It learns from names, descriptions and single paintings, so that any prompt is a style.

Read align.py (the prompts), batches.py (what a step sees), and objective.py (what it minimises).
"""
