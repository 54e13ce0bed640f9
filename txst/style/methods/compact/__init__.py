"""The paper's method without a pretrained CLIP: align.py fits a small space to the collection's own styles.

Its batches and objective are those of ../paper/, with the adversarial losses turned on by its profile.
"""
