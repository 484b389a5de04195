"""The routes under /api/v1. They check what arrives, and leave the work to others."""
