package pace

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// ParseDuration reads a time such as 30m, 24h or 7d, which is not negative.
func ParseDuration(text string) (time.Duration, error) {
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		return time.Duration(days) * 24 * time.Hour, nil
	}
	length, err := time.ParseDuration(text)
	if err != nil || length < 0 {
		return 0, fmt.Errorf("%q is not a time such as 30m, 24h or 7d", text)
	}
	return length, nil
}
