package cli

import "github.com/weir-gitops/weir/internal/status"

// unreachable warns that the rest of a status is old.
func (s *screen) unreachable(src status.Source) {
	if lost := src.Unreachable; lost != nil {
		s.field("Cluster", red, "cannot be reached; what follows is as of "+span(src.Now.Sub(lost.Since))+" ago")
	}
}
