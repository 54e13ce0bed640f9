"""Translation for dubbing, after Karakanta et al., "The Two Shades of Dubbing in Neural Machine Translation"."""
