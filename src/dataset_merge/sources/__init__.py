"""References, histories and files into a frozen plan; the plan into batches."""
