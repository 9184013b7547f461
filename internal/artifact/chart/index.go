package chart

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"
)

var errNoIndex = errors.New("what it has as index.yaml is not the index of a Helm repository")

// CheckIndex returns an error if a file is not the index of a Helm repository.
func CheckIndex(open func() (*os.File, error)) error {
	_, err := readIndex(open, "")
	return err
}

// Choose picks from an index the version of a chart that Helm would pick.
func Choose(open func() (*os.File, error), chart, version string) (IndexEntry, error) {
	offers, err := readIndex(open, chart)
	if err != nil {
		return IndexEntry{}, err
	}
	return highest(offers, version)
}

// readIndex gives the versions of one chart. Parsing a whole index takes many times its size,
// so that is done only for one that is not laid out as the usual tools lay them out.
func readIndex(open func() (*os.File, error), chart string) ([]IndexEntry, error) {
	f, err := open()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	reader, scan := bufio.NewReader(f), scanYAML
	start, _ := reader.Peek(64) // A shorter file gives what it has.
	if bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")) {
		scan = scanJSON
	}
	if offers, err := scan(reader, chart); err == nil {
		return offers, nil
	}
	if _, err := f.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	var whole struct {
		APIVersion string               `yaml:"apiVersion"`
		Entries    map[string]yaml.Node `yaml:"entries"`
	}
	err = yaml.NewDecoder(f).Decode(&whole)
	if err != nil || whole.APIVersion == "" && whole.Entries == nil {
		return nil, errNoIndex
	}
	var offers []IndexEntry
	if node, listed := whole.Entries[chart]; listed {
		if err := node.Decode(&offers); err != nil {
			return nil, fmt.Errorf("its entry in index.yaml is malformed: %w", err)
		}
	}
	return offers, nil
}

// scanYAML goes by indentation to the chart's entry, and parses one version at a time.
func scanYAML(r io.Reader, chart string) ([]IndexEntry, error) {
	const maxLine = 4 << 20
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		if string(bytes.TrimRight(lines.Bytes(), " ")) == "entries:" {
			break
		}
	}
	keyIndent := 0
	for lines.Scan() {
		indent, text := indented(lines.Bytes())
		if len(text) == 0 {
			continue
		}
		keyIndent = cmp.Or(keyIndent, indent)
		if indent == 0 {
			break
		}
		if indent > keyIndent || isItem(text) {
			continue
		}
		key, rest, _ := strings.Cut(string(text), ":")
		rest = strings.TrimSpace(rest)
		if rest != "" && rest != "[]" {
			return nil, errNoIndex
		}
		if strings.Trim(key, `"'`) == chart {
			return scanVersions(lines, keyIndent)
		}
	}
	if keyIndent == 0 {
		return nil, errNoIndex
	}
	return nil, lines.Err()
}

// scanVersions parses the list under a chart's key, one item at a time.
func scanVersions(lines *bufio.Scanner, keyIndent int) (offers []IndexEntry, err error) {
	var item []byte
	flush := func() {
		var one []IndexEntry
		err = cmp.Or(err, yaml.Unmarshal(item, &one))
		offers = append(offers, one...)
		item = item[:0]
	}
	itemIndent := 0
	for lines.Scan() {
		indent, text := indented(lines.Bytes())
		if len(text) > 0 {
			if indent < keyIndent || indent == keyIndent && !isItem(text) {
				break
			}
			itemIndent = cmp.Or(itemIndent, indent)
			if indent == itemIndent {
				flush()
			}
		}
		item = append(item, lines.Bytes()...)
		item = append(item, '\n')
	}
	flush()
	return offers, cmp.Or(err, lines.Err())
}

// indented splits a line into its indentation and its text. A comment has no text.
func indented(line []byte) (indent int, text []byte) {
	text = bytes.TrimLeft(line, " ")
	if bytes.HasPrefix(text, []byte("#")) {
		return 0, nil
	}
	return len(line) - len(text), text
}

func isItem(text []byte) bool { return bytes.HasPrefix(text, []byte("- ")) || string(text) == "-" }

func scanJSON(r io.Reader, chart string) (offers []IndexEntry, err error) {
	decoder := json.NewDecoder(r)
	if found, err := seek(decoder, "entries"); !found {
		return nil, cmp.Or(err, errNoIndex)
	}
	found, err := seek(decoder, chart)
	if found {
		err = decoder.Decode(&offers)
	}
	return offers, err
}

// seek enters an object, and stops at the value of a key.
func seek(decoder *json.Decoder, key string) (bool, error) {
	if open, err := decoder.Token(); err != nil || open != json.Delim('{') {
		return false, errNoIndex
	}
	for decoder.More() {
		name, err := decoder.Token()
		if err != nil {
			return false, err
		}
		if name == key {
			return true, nil
		}
		if err := decoder.Decode(new(json.RawMessage)); err != nil {
			return false, err
		}
	}
	return false, nil
}
