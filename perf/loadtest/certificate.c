#include "perf/loadtest/certificate.h"

#include <fcntl.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

enum {
    VALID_S = 30 * 24 * 3600
};

static bool describe(X509 *certificate, EVP_PKEY *key)
{
    X509_NAME *name = X509_get_subject_name(certificate);
    X509_EXTENSION *address = X509V3_EXT_conf_nid(NULL, NULL, NID_subject_alt_name, "IP:127.0.0.1");
    bool ok = address && X509_set_version(certificate, X509_VERSION_3) &&
              ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1) &&
              X509_gmtime_adj(X509_getm_notBefore(certificate), -VALID_S) &&
              X509_gmtime_adj(X509_getm_notAfter(certificate), VALID_S) &&
              X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
                                         (const unsigned char *)"chargeonce-stub", -1, -1, 0) &&
              X509_set_issuer_name(certificate, name) && X509_add_ext(certificate, address, -1) &&
              X509_set_pubkey(certificate, key) && X509_sign(certificate, key, EVP_sha256());
    X509_EXTENSION_free(address);
    return ok;
}

static BIO *create_private(const char *path)
{
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file < 0 ? NULL : BIO_new_fd(file, BIO_CLOSE);
}

bool certificate_write(const char *certificate_path, const char *key_path, struct error *error)
{
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
    X509 *certificate = X509_new();
    BIO *certificate_file = create_private(certificate_path);
    BIO *key_file = create_private(key_path);
    bool ok = key && certificate && certificate_file && key_file && describe(certificate, key) &&
              PEM_write_bio_X509(certificate_file, certificate) &&
              PEM_write_bio_PrivateKey(key_file, key, NULL, NULL, 0, NULL, NULL);
    BIO_free(key_file);
    BIO_free(certificate_file);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return ok || error_set(error, "cannot make the certificate %s", certificate_path);
}
