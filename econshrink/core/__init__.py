"""Statistics on arrays that several estimators share. No pandas."""
