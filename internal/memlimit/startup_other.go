//go:build !linux

package memlimit

// ReleaseStartupPages does nothing but on Linux.
func ReleaseStartupPages() {}
