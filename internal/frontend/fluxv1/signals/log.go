package signals

import (
	"context"
	"fmt"
	"log/slog"
	"path"
	"runtime"
)

// RenameKeys gives log lines the keys that alerts on Flux v1 look for.
func RenameKeys(_ []string, attr slog.Attr) slog.Attr {
	switch attr.Key {
	case slog.TimeKey:
		return slog.Time("ts", attr.Value.Time().UTC())
	case "error":
		attr.Key = "err"
	}
	return attr
}

// Handler adds the keys that Flux v1's lines have and weir's lack: caller, component, and on every error, err.
type Handler struct{ slog.Handler }

// WithAttrs implements slog.Handler. Without it, a derived logger would write through the inner handler alone.
func (h Handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return Handler{h.Handler.WithAttrs(attrs)}
}

// WithGroup implements slog.Handler.
func (h Handler) WithGroup(name string) slog.Handler { return Handler{h.Handler.WithGroup(name)} }

// Handle implements slog.Handler.
func (h Handler) Handle(ctx context.Context, record slog.Record) error {
	given := map[string]string{}
	record.Attrs(func(attr slog.Attr) bool {
		given[attr.Key] = attr.Value.String()
		return true
	})
	record = record.Clone()
	frame, _ := runtime.CallersFrames([]uintptr{record.PC}).Next()
	record.Add("caller", fmt.Sprint(path.Base(frame.File), ":", frame.Line))
	component, text := "sync-loop", record.Message
	if given["object"] != "" {
		component, text = "daemon", given["object"]+": "+text
	}
	if given["component"] == "" {
		record.Add("component", component)
	}
	if record.Level >= slog.LevelError && given["error"] == "" {
		record.Add("error", text)
	} else if record.Level == slog.LevelWarn {
		record.Add("warning", text)
	}
	return h.Handler.Handle(ctx, record)
}
