"""What any trainer may use: advantages, pools, layers, look-up tables and callbacks."""
