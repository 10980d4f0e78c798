"""`windthrow scan --report`: one HTML file with the views of the live page and a sensitivity analysis."""
