package artifact

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/git"
)

// Archive stores the files as a tar.gz, which is the same for the same files. It leaves out files that have no blob.
func (s *Blobs) Archive(files *Files) (*Blob, error) {
	return s.Write(func(to io.Writer) error {
		buffered := bufio.NewWriter(to)
		zipped, _ := gzip.NewWriterLevel(buffered, gzip.BestSpeed) // The level is valid.
		archive := tar.NewWriter(zipped)
		for _, name := range slices.Sorted(maps.Keys(files.set)) {
			if err := writeEntry(archive, name, files.set[name]); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		return errors.Join(archive.Close(), zipped.Close(), buffered.Flush())
	})
}

func writeEntry(archive *tar.Writer, name string, file File) error {
	if file.Blob == nil {
		return nil
	}
	data, err := file.Bytes()
	if err != nil {
		return err
	}
	header := &tar.Header{Name: name, Size: file.Size, Mode: 0o644}
	if file.Executable {
		header.Mode = 0o755
	}
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = archive.Write(data)
	return err
}

// Extract stores the regular files of a tar.gz. It leaves out links, and returns their names.
func (s *Blobs) Extract(archive *Blob) (set FileSet, links []string, err error) {
	file, err := archive.Open()
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	zipped, err := gzip.NewReader(file)
	if err != nil {
		return nil, nil, fmt.Errorf("it is not a tar.gz: %w", err)
	}
	set = FileSet{}
	var size int64
	var tally LimitCounter
	entries := tar.NewReader(zipped)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return set, links, nil
		}
		if err != nil {
			return nil, nil, fmt.Errorf("it is not a tar.gz: %w", err)
		}
		if err := tally.Add(header.Name); err != nil {
			return nil, nil, err
		}
		name := path.Clean(strings.TrimLeft(header.Name, "/"))
		size += header.Size
		switch {
		case size > MaxBytes || header.Size > MaxBytes:
			return nil, nil, ErrOverLimit
		case git.Escapes(name):
			return nil, nil, fmt.Errorf("its file %q is outside it", header.Name)
		case header.Typeflag == tar.TypeSymlink, header.Typeflag == tar.TypeLink:
			links = append(links, name)
		case header.Typeflag == tar.TypeReg:
			set[name], err = s.extractFile(entries, header)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", name, err)
		}
	}
}

// extractFile returns a File with no blob if the content is too large to be read.
func (s *Blobs) extractFile(content io.Reader, header *tar.Header) (File, error) {
	if header.Size > git.MaxFileSize {
		return File{}, nil
	}
	blob, err := s.Copy(content)
	return File{Blob: blob, Executable: header.Mode&0o100 != 0}, err
}
