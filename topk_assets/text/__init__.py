"""Work on whole columns of text that more than one part needs: repair, split and scan."""
