"""The paper's method: a pretrained CLIP embeds each style's name, and a batch has pairs of samples of a few styles.

Read align.py (the prompts), batches.py (what a step sees), and objective.py (what it minimises).
"""
