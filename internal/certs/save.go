package certs

import (
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rollcall/rollcall/internal/trust"
)

func (s Store) save(files trust.Files, certDER []byte, key crypto.PrivateKey) error {
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	for _, path := range []string{files.Cert, files.Key} {
		if _, err := os.Lstat(path); err == nil && !s.Overwrite {
			return existsError(path, files)
		}
	}
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	if err := replace(files.Key, &pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}, 0o600); err != nil {
		return err
	}
	return replace(files.Cert, &pem.Block{Type: "CERTIFICATE", Bytes: certDER}, 0o644)
}

func existsError(path string, files trust.Files) error {
	if files.Cert == files.CA {
		return fmt.Errorf("%s exists, and a CA is never replaced; make the next one with another --dir", path)
	}
	return fmt.Errorf("%s exists; pass --overwrite to replace it", path)
}

// replace renames a whole file into place, since a running process may be reading it.
func replace(path string, block *pem.Block, mode fs.FileMode) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(pem.Encode(file, block), file.Chmod(mode), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
