"""What goes out after grading: feedback, the class report and exports."""
