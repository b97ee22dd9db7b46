"""Training nets and statistical models, for the classifier, the table compressor and the audit.

Import each module by name.
"""
