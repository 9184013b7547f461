package webhook

import (
	"bufio"
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Verifier reports whether a request is from someone who has the secret. It may read the body.
type Verifier func(secret []byte, r *http.Request) (bool, error)

func sign(algorithm func() hash.Hash, key []byte, prefix string, body io.Reader) ([]byte, error) {
	mac := hmac.New(algorithm, key)
	mac.Write([]byte(prefix))
	_, err := io.Copy(mac, body)
	return mac.Sum(nil), err
}

// Signed takes a header that has the HMAC of the body, in hex after a prefix.
func Signed(algorithm func() hash.Hash, header, prefix string) Verifier {
	return func(secret []byte, r *http.Request) (bool, error) {
		sum, err := sign(algorithm, secret, "", r.Body)
		return hmac.Equal([]byte(r.Header.Get(header)), []byte(prefix+hex.EncodeToString(sum))), err
	}
}

var algorithms = map[string]func() hash.Hash{"sha1": sha1.New, "sha256": sha256.New, "sha512": sha512.New}

// SignedAsNamed takes the first of some headers that the request has, whose prefix names the algorithm, as in "sha1=".
func SignedAsNamed(headers ...string) Verifier {
	return func(secret []byte, r *http.Request) (bool, error) {
		for _, header := range headers {
			name, _, _ := strings.Cut(r.Header.Get(header), "=")
			if algorithm := algorithms[name]; algorithm != nil {
				return Signed(algorithm, header, name+"=")(secret, r)
			}
		}
		return false, nil
	}
}

// FromNexus takes the signature of Sonatype Nexus.
var FromNexus = Signed(sha1.New, "X-Nexus-Webhook-Signature", "")

// Token takes a header that has the secret itself.
func Token(header string) Verifier {
	return func(secret []byte, r *http.Request) (bool, error) {
		given, want := sha256.Sum256([]byte(r.Header.Get(header))), sha256.Sum256(secret)
		return hmac.Equal(given[:], want[:]), nil
	}
}

// fromGitea checks a signature that covers the JSON payload, which is the body unless it is sent as a form's one field.
func fromGitea(secret []byte, r *http.Request) (bool, error) {
	if r.Header.Get("Content-Type") == "application/x-www-form-urlencoded" {
		r.Body = io.NopCloser(formDecoder{bufio.NewReader(r.Body)})
		const field = "payload="
		start, err := io.ReadAll(io.LimitReader(r.Body, int64(len(field))))
		if string(start) != field {
			return false, err
		}
	}
	return Signed(sha256.New, "X-Gitea-Signature", "")(secret, r)
}

// formDecoder undoes a form's escapes as it is read, so that an unverified body is never held in memory.
// A malformed escape is left as it is.
type formDecoder struct{ encoded *bufio.Reader }

func (d formDecoder) Read(p []byte) (int, error) {
	for i := range p {
		next, err := d.encoded.ReadByte()
		if err != nil {
			return i, err
		}
		p[i] = next
		switch next {
		case '+':
			p[i] = ' '
		case '%':
			digits, _ := d.encoded.Peek(2) // the next read meets the same error
			decoded, _ := hex.Decode(p[i:], digits)
			_, _ = d.encoded.Discard(2 * decoded) // they are in the buffer
		}
	}
	return len(p), nil
}

// FromGitLab takes its secret token, which is sent as it is, or its signing token, which follows Standard Webhooks.
func FromGitLab(secret []byte, r *http.Request) (bool, error) {
	const tolerance = 5 * time.Minute
	signatures := strings.Fields(strings.Join(r.Header.Values("Webhook-Signature"), " "))
	encoded, signs := bytes.CutPrefix(secret, []byte("whsec_"))
	key, malformed := base64.StdEncoding.DecodeString(string(encoded))
	if !signs || malformed != nil || len(key) == 0 || len(signatures) == 0 {
		return Token("X-Gitlab-Token")(secret, r) // It is no signing token.
	}
	stamp := r.Header.Get("Webhook-Timestamp")
	seconds, _ := strconv.ParseInt(stamp, 10, 64) // a malformed one is too old
	sum, err := sign(sha256.New, key, r.Header.Get("Webhook-Id")+"."+stamp+".", r.Body)
	want := []byte("v1," + base64.StdEncoding.EncodeToString(sum))
	return time.Since(time.Unix(seconds, 0)).Abs() < tolerance &&
		slices.ContainsFunc(signatures, func(s string) bool { return hmac.Equal([]byte(s), want) }), err
}
