"""What a case can demand of the calls and of the answer."""
