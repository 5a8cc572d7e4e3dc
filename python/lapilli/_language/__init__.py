"""The kernel language as Python sees it: what a kernel can name, its type rules, and its source. Nothing here launches."""
