package object

import "regexp"

// imagePolicy matches the annotations that package workload reads.
var imagePolicy = regexp.MustCompile(`^weir\.dev/(automated|locked(_user|_msg)?|min-age|(tag|rolled-back)\..+)$`)
