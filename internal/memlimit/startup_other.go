//go:build !linux

package memlimit

// ReleaseStartupPages does nothing on this system.
func ReleaseStartupPages() {}
