"""What any trainer may use: advantages, pools, layers and callbacks."""
