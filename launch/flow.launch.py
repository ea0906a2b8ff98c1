from pst_perception.ros.launching import describe


def generate_launch_description():
    return describe("flow")
