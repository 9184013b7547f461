package cli

import (
	"encoding/json"
	"slices"

	"sigs.k8s.io/yaml"
)

// withField adds a field to a JSON object.
func withField(object json.RawMessage, key string, value json.RawMessage) json.RawMessage {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(object, &fields) // It is an object.
	fields[key] = value
	return toJSON(fields)
}

func toJSON[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value) // A report has nothing that cannot be encoded.
	return data
}

// rowPrinter prints a list in the chosen format, at once or as a stream.
type rowPrinter struct {
	ui             *ui
	list           listing
	header, stream bool
	// widths keep the later lines of a stream under the first.
	widths []int
}

func (p *rowPrinter) print(rows []row) {
	switch p.ui.format.value {
	case "name":
		for _, r := range rows {
			p.ui.out.line(plain, "%s", r.name)
		}
	case "json", "yaml":
		p.printDocuments(rows)
	default:
		p.printTable(rows)
	}
}

func (p *rowPrinter) printDocuments(rows []row) {
	documents := []json.RawMessage{}
	for _, r := range rows {
		if r.daemon != "" {
			r.json = withField(r.json, "daemon", toJSON(r.daemon))
		}
		documents = append(documents, r.json)
	}
	if !p.stream {
		documents = []json.RawMessage{toJSON(map[string][]json.RawMessage{"items": documents})}
	}
	for _, document := range documents {
		if p.ui.json() {
			writeJSON(p.ui.out, document)
			continue
		}
		text, _ := yaml.JSONToYAML(document) // It has just been encoded.
		if p.stream {
			p.ui.out.write("---\n")
		}
		p.ui.out.write(string(text))
	}
}

func (p *rowPrinter) printTable(rows []row) {
	if len(rows) == 0 {
		return
	}
	if p.header {
		heading := row{cells: slices.Concat(p.list.columns, p.list.wideColumns), style: bold}
		if rows[0].daemon != "" {
			heading.daemon = "DAEMON"
		}
		rows, p.header = append([]row{heading}, rows...), false
	}
	cells := make([][]string, len(rows))
	for i, r := range rows {
		cells[i] = p.cellsOf(r)
	}
	for i, line := range alignedTo(&p.widths, cells) {
		p.ui.out.line(rows[i].style, "%s", line)
	}
}

// cellsOf puts the last of the usual columns, which is a message, after the wide ones.
func (p *rowPrinter) cellsOf(r row) (cells []string) {
	if r.daemon != "" {
		cells = append(cells, r.daemon)
	}
	last := len(p.list.columns) - 1
	cells = append(cells, r.cells[:last]...)
	if p.ui.format.value == "wide" {
		cells = append(cells, r.cells[last+1:]...)
	}
	// A script that splits the line at spaces finds every column.
	for i, cell := range cells {
		if cell == "" {
			cells[i] = "-"
		}
	}
	return append(cells, r.cells[last])
}
