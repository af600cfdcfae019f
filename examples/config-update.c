/*
 * config-update DIR TEXT - give DIR/app.conf new contents, and keep the last as app.conf.old.
 *
 * Both names change or neither does, whenever the program or the machine stops.
 */
#include <keel/keel.h>
#include <stdio.h>
#include <string.h>

static int stage(struct keel_tx *tx, const char *text, struct keel_error *err)
{
	/* A call that is refused changes nothing, and the transaction goes on. */
	int rc = keel_tx_remove(tx, "app.conf.old", err);

	if (rc == KEEL_OK || rc == KEEL_ENOENT)
		rc = keel_tx_link(tx, "app.conf", "app.conf.old", err);
	/* The new file takes the mode and owner of the one that it replaces. */
	if (rc == KEEL_OK || rc == KEEL_ENOENT)
		rc = keel_tx_write(tx, "app.conf", text, strlen(text), NULL, err);
	return rc;
}

int main(int argc, char **argv)
{
	struct keel_error err;
	struct keel_tx *tx;
	int rc;

	if (argc != 3) {
		fputs("usage: config-update DIR TEXT\n", stderr);
		return 2;
	}
	rc = keel_tx_begin(argv[1], NULL, &tx, &err);
	if (rc == KEEL_OK)
		rc = stage(tx, argv[2], &err);
	if (rc == KEEL_OK)
		rc = keel_tx_commit(tx, &err);
	keel_tx_free(tx);

	if (rc < 0)
		fprintf(stderr, "config-update: %s/%s: %s\n", argv[1], err.path, err.message);
	return rc < 0;
}
